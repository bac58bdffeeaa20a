"""The DICOM network: receiving into a folder, and sending from a queue on disk."""
