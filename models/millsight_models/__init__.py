"""The networks. They import torch and nothing else of Millsight."""
