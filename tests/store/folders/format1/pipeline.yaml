# The tables to match. Paths are relative to this folder. `id` names a source's id column.
sources:
  crm:
    path: crm.csv
  shop:
    path: shop.csv

# Files of pairs that are known to match or not: left_id,right_id,label.
labels:

# Everything here is optional, such as `precision: 0.99` or `ignore: [notes]`.
matching:

# When `em-pipeline ui` runs the project.
schedule:
  cron: 0 2 * * *
  timezone: UTC

# `em-pipeline match` replaces this file only until it is edited (2a2740e2).
