"""Reading the input into batches of records: listing it, cutting it into chunks, and parsing each chunk."""
