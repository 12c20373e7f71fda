"""Fits a line with JAX, which finds its job by itself."""

import socket

import jax
import numpy

jax.distributed.initialize()
rank, size = jax.process_index(), jax.process_count()
inputs = numpy.random.default_rng(0).normal(size=(6, 24, 3)).astype("float32")


def loss(weights, batch):
    return ((batch @ weights - batch.sum(1)) ** 2).mean()


gradient = jax.pmap(lambda weights, batch: jax.lax.pmean(jax.grad(loss)(weights, batch), "all"), axis_name="all")
weights = numpy.zeros(3, "float32")
for batch in inputs:
    weights = weights - 0.1 * numpy.asarray(gradient(weights[None], batch[None, rank::size]).addressable_data(0)).ravel()
print(f"start {rank}/{size} on {socket.gethostname()} as {jax.config.read('jax_cuda_visible_devices')} from 0")
if rank == 0:
    print(f"loss {loss(weights, inputs[0]):.6f}")
