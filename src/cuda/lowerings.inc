// Every family of the GPU's kernels, each a function in "cuda/lowering/" that gives its Lowering.
TIERCEL_LOWERING(copy_lowering)
TIERCEL_LOWERING(matmul_lowering)
TIERCEL_LOWERING(generator_lowering)
TIERCEL_LOWERING(elementwise_lowering)
TIERCEL_LOWERING(pool_lowering)
TIERCEL_LOWERING(indexing_lowering)
TIERCEL_LOWERING(resample_lowering)
TIERCEL_LOWERING(grid_sample_lowering)
