"""One package for each paper. The rest of actstore finds them through the entry point group `actstore.studies`."""
