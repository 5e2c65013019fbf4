// One case for each constraint on regions, types and rangeified kernels.
// RUN: frit-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected elements of whole bytes, found 'i1'}}
kernel.entry private @f(!kernel.buffer<i1>) attributes {threads = 1}

// -----

// expected-error @below {{expected 'shared'}}
kernel.entry private @f(!kernel.buffer<f32, local>) attributes {threads = 1}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{must end by yielding 'tensor<4xf32>'}}
  %y = kernel.region -> tensor<4xf32> {
    kernel.yield %x : tensor<8xf32>
  }
  return
}

// -----

// expected-error @below {{must end with a 'kernel.parallel'}}
kernel.func @f() {
  %0 = arith.constant 0 : i32
}

// -----

// expected-error @below {{takes device buffers and scalars, found 'tensor<8xf32>'}}
kernel.func @f(%x: tensor<8xf32>) {
  kernel.parallel () {}
}

// -----

// expected-error @below {{takes device buffers and scalars, found '!kernel.buffer<f32, shared>'}}
kernel.func @f(%x: !kernel.buffer<f32, shared>) {
  kernel.parallel () {}
}

// -----

// expected-error @below {{must return nothing}}
kernel.func @f() -> f32 {
  kernel.parallel () {}
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{expected an extent made of symbols alone}}
    kernel.parallel (%j < %i) {}
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{needs 'index' ranges with extents made of symbols}}
    "kernel.parallel"() <{map = affine_map<() -> (4)>}> ({
    ^body(%j: i32):
    }) : () -> ()
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{needs 1 expressions, found 2}}
    "kernel.parallel"() <{map = affine_map<() -> (4, 5)>}> ({
    ^body(%j: index):
    }) : () -> ()
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{expected a combiner, found 'mean'}}
    %0 = kernel.reduce mean (%j < 4) -> f32 {
      kernel.yield %v : f32
    }
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{must end by yielding one scalar}}
    %0 = kernel.reduce sum (%j < 4) -> f32 {
      kernel.yield %v, %v : f32, f32
    }
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{must give 'f32', found 'f64'}}
    %0 = kernel.reduce sum (%j < 4) -> f64 {
      kernel.yield %v : f32
    }
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{must give 'i64', found 'f32'}}
    %0 = kernel.reduce argmax (%j < 4) -> f32 {
      kernel.yield %v : f32
    }
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{must end by yielding two scalars of one type}}
    %0 = kernel.contract (%j < 4) -> f32 {
      kernel.yield %v : f32
    }
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{cannot widen 'f32' to 'f16'}}
    %0 = kernel.contract (%j < 4) -> f16 {
      kernel.yield %v, %v : f32, f32
    }
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{cannot widen 'f32' to 'i64'}}
    %0 = kernel.contract (%j < 4) -> i64 {
      kernel.yield %v, %v : f32, f32
    }
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{needs 1 expressions, found 2}}
    %0 = kernel.index [%i, %i + 1] : i32
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{needs 2 operands for its expressions, found 1}}
    %0 = "kernel.mask"(%i) <{map = affine_map<(a, b) -> (a - b)>}> : (index) -> i1
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{needs 1 expressions, found 2}}
    %0 = kernel.load %x[%i, %i] : <f32>
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{needs 1 expressions, found 0}}
    kernel.store %v, %x[] : <f32>
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %on: i1) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{needs the result of a 'kernel.mask' as its mask}}
    %0 = kernel.load %x[%i] if %on : <f32>
  }
}

// -----

kernel.func @f(%status: !kernel.buffer<i32>, %at: i32, %on: i1) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{needs the result of a 'kernel.mask' as its mask}}
    %0 = kernel.clamp %at below [4] if %on else 1 to %status : i32, <i32>
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{needs one range, found 2}}
    kernel.scan (%t < 4, %u < 4) {}
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{must yield one element of the shared buffer that it gives}}
    %s = kernel.state () -> !kernel.buffer<i32, shared> {
      kernel.yield %v : f32
    }
  }
}

// -----

kernel.func @f(%x: f32) {
  kernel.parallel () {
    // expected-error @below {{needs two ranges, found 1}}
    kernel.sort (%j < 8) {
      kernel.yield %x : f32
    }
  }
}

// -----

kernel.func @f() {
  kernel.parallel () {
    // expected-error @below {{must end by yielding one scalar}}
    kernel.sort (%j < 8, %rank < 2) {
      kernel.yield
    }
  }
}
