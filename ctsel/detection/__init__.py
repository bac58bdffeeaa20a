"""Finding lesions: two small networks, and what is made of their answers. See docs/detector.md."""

REVISION = "2-9df8f08f"
"""It changes whenever the findings may: saved models and the cache go by it."""
