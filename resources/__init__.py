"""What the assets work on: the project and its stores."""
