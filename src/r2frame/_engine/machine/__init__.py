"""What kernels are built from: compiling, SIMD, wide numbers and threads."""
