"""The architectures that tell a cut's stage, and the regression that estimates its wear."""
