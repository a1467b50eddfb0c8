"""Jobs, the nightly schedule and sensors."""
