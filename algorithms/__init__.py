"""The learners: arrays in, arrays out, with no HTTP and no files."""
