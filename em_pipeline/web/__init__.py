"""What the review page and the HTTP service share: who is answered, how errors are told, and the server itself."""
