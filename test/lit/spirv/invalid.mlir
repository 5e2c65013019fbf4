// RUN: frit-opt %s --convert-kernel-to-spirv --split-input-file --verify-diagnostics

module attributes {kernel.target = "vulkan:minimal"} {
  kernel.entry @k(%x: !kernel.buffer<i64>, %i: i32) attributes {threads = 1} {
    // expected-error @below {{'i64' needs a Vulkan target with int64=true, found vulkan:minimal}}
    %0 = kernel.read %x[%i : i32] align 8 : <i64> -> i64
  }
}

// -----

module attributes {kernel.target = "vulkan:minimal"} {
  kernel.entry @k(%x: f32) attributes {threads = 1} {
    // expected-error @below {{'f64' needs a Vulkan target with float64=true, found vulkan:minimal}}
    %0 = arith.extf %x : f32 to f64
  }
}

// -----

module attributes {kernel.target = "vulkan:desktop"} {
  kernel.entry @k() attributes {threads = 32} {
    // expected-error @below {{'!kernel.fragment<sum, f32>' needs a Vulkan target with matrix_f16=true}}
    %0 = kernel.fragment_zero : !kernel.fragment<sum, f32>
  }
}

// -----

module attributes {kernel.target = "vulkan:nvidia"} {
  kernel.entry @k() attributes {threads = 32} {
    // expected-error @below {{Vulkan multiplies f16 fragments into f32 ones, found '!kernel.fragment<lhs, bf16>'}}
    %0 = kernel.fragment_zero : !kernel.fragment<lhs, bf16>
  }
}

// -----

module attributes {kernel.target = "vulkan:desktop"} {
  kernel.entry @k(%x: f32) attributes {threads = 32} {
    // expected-error @below {{a shuffle by 1 leaves a subgroup of subgroup_size=1}}
    %0 = kernel.shuffle %x xor 1 : f32
  }
}

// -----

module attributes {kernel.target = "vulkan:nvidia"} {
  // expected-error @below {{kernel 'k' has 48 threads, which do not fill subgroups of subgroup_size=32}}
  kernel.entry @k(%x: f32) attributes {threads = 48} {
    %0 = kernel.shuffle %x xor 1 : f32
  }
}

// -----

module attributes {kernel.target = "vulkan:minimal"} {
  // expected-error @below {{kernel 'k' needs 256 threads, but the target has max_threads=128}}
  kernel.entry @k() attributes {threads = 256} {
    kernel.barrier
  }
}

// -----

module attributes {kernel.target = "vulkan:minimal,max_buffers=3"} {
  // expected-error @below {{kernel 'k' needs 4 buffers, but the target has max_buffers=3}}
  kernel.entry @k(%a: !kernel.buffer<i8>, %b: !kernel.buffer<i8>, %c: !kernel.buffer<i8>, %d: !kernel.buffer<i8>) attributes {threads = 1} {
    kernel.barrier
  }
}

// -----

module attributes {kernel.target = "vulkan:minimal"} {
  // expected-error @below {{kernel 'k' needs 16388 bytes of shared memory, but the target has scratch_bytes=16384}}
  kernel.entry @k() attributes {threads = 1} {
    %0 = kernel.shared 4097 : !kernel.buffer<f32, shared>
  }
}

// -----

module attributes {kernel.target = "vulkan:desktop"} {
  kernel.entry @k(%x: !kernel.buffer<f32>, %i: i32) attributes {threads = 1} {
    // expected-error @below {{a GPU accesses 1, 2, 4, 8 or 16 bytes that are aligned to their size, found 'vector<4xf32>' aligned to 4}}
    %0 = kernel.read %x[%i : i32] align 4 : <f32> -> vector<4xf32>
  }
}

// -----

module attributes {kernel.target = "vulkan:desktop"} {
  kernel.entry @k(%x: f32) attributes {threads = 1} {
    // expected-error @below {{'math.tanh' op has no form in a Vulkan shader: run --widen-floats}}
    %0 = math.tanh %x : f32
  }
}

// -----

module attributes {kernel.target = "vulkan:desktop"} {
  kernel.entry @k(%x: bf16) attributes {threads = 1} {
    // expected-error @below {{'arith.addf' op has no form in a Vulkan shader}}
    %0 = arith.addf %x, %x : bf16
  }
}

// -----

module attributes {kernel.target = "vulkan:desktop"} {
  kernel.entry @k() attributes {threads = 1} {
    // expected-error @below {{'kernel.cp_async_commit' op has no form in a Vulkan shader}}
    kernel.cp_async_commit
  }
}

// -----

// expected-error @below {{expected a Vulkan target, found cuda:sm_80}}
module attributes {kernel.target = "cuda"} {
}
