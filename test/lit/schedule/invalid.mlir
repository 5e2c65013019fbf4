// A kernel that is not of the rangeified form is refused.
// RUN: frit-opt %s --split-input-file --verify-diagnostics --set-target --schedule

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    kernel.parallel (%j < 4) {
      // expected-error @below {{must stand directly in the loop over the rows}}
      kernel.parallel (%k < 4) {}
    }
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    %0 = kernel.reduce sum (%j < 4) -> f32 {
      // expected-error @below {{must stand directly in a 'kernel.parallel'}}
      kernel.store %v, %x[%j] : <f32>
      kernel.yield %v : f32
    }
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{needs positive extents that depend on no range}}
    kernel.parallel (%j < symbol(%i)) {}
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    // expected-error @below {{cannot stand in a 'kernel.func', where arith and math ops must be on integers and floats}}
    %0 = arith.addi %i, %i : index
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    kernel.scan (%t < 4) {}
    // expected-error @below {{must be the one scan of its kernel}}
    kernel.scan (%t < 4) {}
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    kernel.scan (%t < 4) {}
    // expected-error @below {{must stand in the loop over the rows, before the scan}}
    %s = kernel.state (%j < 2) -> !kernel.buffer<f32, shared> {
      kernel.yield %v : f32
    }
  }
}

// -----

kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    %s = kernel.state (%j < 2) -> !kernel.buffer<f32, shared> {
      kernel.yield %v : f32
    }
    kernel.scan (%t < 4) {
      // expected-error @below {{must address a state by the row-major position in its ranges}}
      %0 = kernel.load %s[1] : <f32, shared>
    }
  }
}

// -----

// expected-error @below {{has a state but no scan}}
kernel.func @f(%x: !kernel.buffer<f32>, %v: f32) {
  kernel.parallel (%i < 4) {
    %s = kernel.state (%j < 2) -> !kernel.buffer<f32, shared> {
      kernel.yield %v : f32
    }
  }
}
