"""Made-up traffic for the demo and the tests. It leaves as the bytes of a capture file, and is never sent anywhere."""
