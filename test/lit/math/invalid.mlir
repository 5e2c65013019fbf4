// RUN: frit-opt %s --set-target=spec=cpu --widen-floats --verify-diagnostics

kernel.entry @rounding_mode(%x: f32) attributes {threads = 1} {
  // expected-error @below {{'arith.truncf' op can only round to_nearest_even, found upward}}
  %0 = arith.truncf %x upward : f32 to f16
}
