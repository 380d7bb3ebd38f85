# Three layouts in one corpus, each with its own rules, and a benchmark that is kept out of it.
name: sources
input:
  sources:
    korean:
      paths: sample/korean.txt
      weight: 2
      clean: {min_hangul_rate: 0.5}
    english:
      paths: sample/english.txt
      clean: {min_chars: 20}
    translations:
      paths: sample/translation.tsv
      text: "{{ korean }} 영어로: {{ english }}"
      where: length(korean) > 10
clean:
  decontaminate: 8
  decontaminate_against:
    nli: {paths: sample/nli_validation.tsv, text: premise}
sequence:
  max_length: 64
output:
  path: ../datasets
  shuffle_seed: 1
