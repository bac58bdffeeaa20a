"""ctsel within other people's training code."""
