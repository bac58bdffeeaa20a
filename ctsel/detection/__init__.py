"""Finding lesions: two small networks, and what is made of their answers. See docs/detector.md."""
