"""`task: preference`: a prompt with a better and a worse answer."""
