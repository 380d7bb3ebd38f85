"""The Beam transforms, and what they are made of. No other part of `transforms` imports Beam."""
