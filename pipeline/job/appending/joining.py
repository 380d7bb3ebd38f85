"""Joining the segments that a run wrote with those that it keeps."""

from collections import defaultdict
from dataclasses import dataclass, replace

from malmoi.transforms import storage
from malmoi.transforms.sinks.shards import Shard
from malmoi.transforms.storage import StoredFile

from ...versions.manifest import Segment, segment_name, segment_of, shared_folder
from ..layout import Layout
from ..plan import Plan
from ..results import ARRANGED, DEDUPLICATED, FINGERPRINTED, TOKENIZED
from ..workspace import Workspace
from .history import hash_verdicts
from .segments import Draft, StaleSegmentsError
from .summaries import Summary, read_summary, summary_path


def summary_of_unread(plan: Plan, layout: Layout) -> Summary | None:
    return _summary_of(plan, [each.former for each in layout.drafts if each.former and not each.is_read])


def _summary_of(plan: Plan, segments: list[Segment]) -> Summary | None:
    return read_summary(plan.versions.folder(plan.base.version), plan.base, segments) if plan.base else None


@dataclass(frozen=True)
class Appended:
    """The segments of the version to be, once comparing has decided which of them stay."""

    plan: Plan
    layout: Layout
    verdicts: dict[int, str]

    @classmethod
    def decide(cls, plan: Plan, layout: Layout, workspace: Workspace) -> "Appended":
        appended = cls(plan, layout, hash_verdicts(workspace, layout.orders) if plan.config.comparison.is_on else {})
        if stale := [each.number for each in appended.written if not each.is_read]:
            raise StaleSegmentsError(stale)
        return appended

    @property
    def kept(self) -> list[Segment]:
        return [each.former for each in self.layout.drafts if each.former and self._stays(each)]

    @property
    def written(self) -> list[Draft]:
        return [each for each in self.layout.drafts if not self._stays(each)]

    @property
    def folder(self) -> str:
        """Where the segments' files go."""
        folder = self.plan.versions.folder(self.plan.version_id)
        return shared_folder(folder) if storage.is_remote(folder) else folder

    def segments(self, vocabulary_sizes: dict[str, int]) -> list[Segment]:
        new = [
            Segment(
                number=each.number,
                version=self.plan.version_id,
                content=each.content,
                verdicts=self.verdicts.get(each.number, ""),
                vocabulary_sizes=vocabulary_sizes,
            )
            for each in self.written
        ]
        return sorted([*self.kept, *new], key=lambda each: each.number)

    def join(self, workspace: Workspace, shards: list[Shard]) -> tuple[Summary, list[StoredFile]]:
        """Store each new segment's summary, and link the kept files. Gives the summary and the files of them all."""
        by_segment = defaultdict(list)
        for shard in shards:
            by_segment[segment_of(shard.split)].append(shard)
        summaries = list(filter(None, [_summary_of(self.plan, self.kept)]))
        files = [*self._keep_files(), *FINGERPRINTED.read_all(workspace)]
        for draft in (each for each in self.written if self.layout.orders[each.number]):
            name = segment_name(draft.number, self.plan.version_id)
            summaries.append(summary := self._summarize(draft, workspace, by_segment[name]))
            stored = storage.write_checksummed(self.folder, summary_path(name), summary.to_json())
            files += [*summary.arranged.rejects, replace(stored, rows=0)]  # so that a quick check goes by its size
            files += (file for shard in by_segment[name] for file in shard.files)
        return Summary.merge(summaries), files

    def _stays(self, draft: Draft) -> bool:
        return bool(draft.former and draft.former.verdicts == self.verdicts.get(draft.number, ""))

    def _summarize(self, draft: Draft, workspace: Workspace, shards: list[Shard]) -> Summary:
        orders, config = self.layout.orders[draft.number], self.plan.config
        tokenized = TOKENIZED.merged(workspace, orders)
        return Summary(
            tokenized,
            DEDUPLICATED.merged(workspace, orders) if config.comparison.is_on else tokenized.totals,
            ARRANGED.merged(workspace, orders),
            [config.masked(name) for scan in draft.scans for name in scan.classes],
            [pair for shard in shards for pair in shard.taken_numbers],
        )

    def _keep_files(self) -> list[StoredFile]:
        """On a disk each version has links of its own, so that its folder is whole."""
        if not (base := self.plan.base):
            return []
        names, folder = {each.name for each in self.kept}, self.plan.versions.folder(base.version)
        files = [file for file in base.files if segment_of(file.path) in names]
        for file in files:
            if (path := base.locate(folder, file.path)) != (own := storage.join(self.folder, file.path)):
                storage.link(path, own)
        return files
