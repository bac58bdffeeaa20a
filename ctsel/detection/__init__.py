"""Finding lesions: two small networks, and what is made of their answers. See docs/detector.md."""

REVISION = "2-9df8f08f"
"""The method's number, and the start of the SHA-256 of the files in `trained/`."""
