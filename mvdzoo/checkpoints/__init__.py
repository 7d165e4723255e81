"""Finding, reading, writing and uploading checkpoints."""
