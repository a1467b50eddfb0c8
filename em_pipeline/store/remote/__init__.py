"""A project that lasts in a bucket, of which the project folder is a working copy.

pointer.json         names each section's listing, and who holds each lease. Replacing it is the commit
objects/<section>/   the files' contents and the listings, which never change
"""
