"""What people say of scans: labels, lesions, and the tables that hold them."""
