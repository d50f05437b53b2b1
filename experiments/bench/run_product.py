"""Starts the benchmark's side for core-tf, in a process set up as the command line's is."""

from core_tf.cli.process import configure_process
from experiments.bench.contender import serve

if __name__ == "__main__":
    configure_process()
    from experiments.bench.product import Product

    serve(Product)
