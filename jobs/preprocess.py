#!/usr/bin/env python3
"""`millsight preprocess` as a Ray job."""

from checkout import run

run("preprocess")
