"""The state task: what a machine was doing and consuming, from its power log."""
