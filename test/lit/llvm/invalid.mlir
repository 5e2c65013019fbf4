// RUN: frit-opt %s --convert-kernel-to-llvm --split-input-file --verify-diagnostics

// expected-error @below {{expected a cpu target, found 'cuda:sm_80}}
module attributes {kernel.target = "cuda:sm_80"} {}

// -----

module attributes {kernel.target = "cpu"} {
  kernel.entry @unexpanded(%x: f32) attributes {threads = 1} {
    // expected-error @below {{'math.exp' op has no instruction; run --expand-math first}}
    %0 = math.exp %x : f32
  }
}

// -----

module attributes {kernel.target = "cpu"} {
  kernel.entry @gpu_only(%x: f32) attributes {threads = 1} {
    // expected-error @below {{failed to legalize operation 'kernel.shuffle'}}
    %0 = kernel.shuffle %x xor 1 : f32
  }
}

// -----

module attributes {kernel.target = "cpu"} {
  // expected-error @below {{expected a kernel's name to be a C identifier, found 'a.b'}}
  kernel.entry @a.b() attributes {threads = 1} {
    %0 = kernel.block_id
  }
}

// -----

module attributes {kernel.target = "cpu"} {
  // expected-error @below {{the kernel has 2 threads, but the target allows 1}}
  kernel.entry @crowded() attributes {threads = 2} {
    %0 = kernel.block_id
  }
}

// -----

module attributes {kernel.target = "cpu,scratch_bytes=4096"} {
  // expected-error @below {{the kernel needs 4160 bytes of shared memory, but the target has 4096}}
  kernel.entry @greedy() attributes {threads = 1} {
    %0 = kernel.shared 1025 : <f32, shared>
  }
}
