"""What the Beam transforms share: steps, barriers and grouping."""
