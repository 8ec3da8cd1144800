"""Speed and accuracy beside peers. `python -m benchmarks --help` lists what can be measured."""
