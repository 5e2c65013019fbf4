// One case for each constraint on host programs.
// RUN: frit-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{for its signature the arguments ('!kernel.buffer<i8>'), found ('!kernel.buffer<f32>')}}
kernel.program @f(%x: !kernel.buffer<f32>) attributes {signature = (tensor<4xi1>) -> ()} {
}

// -----

// expected-error @below {{needs a body}}
kernel.program private @f() attributes {signature = () -> ()}

// -----

kernel.program @f(%x: !kernel.buffer<f32>, %n: index)
    attributes {signature = (tensor<?xf32>, index) -> tensor<?xf32>} {
  %t = kernel.alloc %n : <f32>
  // expected-error @below {{needs an argument of a 'kernel.program'}}
  %0 = kernel.dim %t, 0 : <f32>
}

// -----

kernel.program @f(%x: !kernel.buffer<f32>, %n: index)
    attributes {signature = (tensor<?xf32>, index) -> tensor<?xf32>} {
  // expected-error @below {{needs an axis of 'tensor<?xf32>', found 1}}
  %0 = kernel.stride %x, 1 : <f32>
}

// -----

kernel.program @f(%x: !kernel.buffer<f32>, %n: index)
    attributes {signature = (tensor<?xf32>, index) -> tensor<?xf32>} {
  // expected-error @below {{must name a result of the program that it stands in}}
  %y = kernel.result 1 sizes [%n] strides [%n] : <f32>
}

// -----

kernel.program @f(%x: !kernel.buffer<f32>, %n: index)
    attributes {signature = (tensor<?xf32>, index) -> tensor<?xf32>} {
  // expected-error @below {{needs a size and a stride for each axis of 'tensor<?xf32>'}}
  %y = kernel.result 0 sizes [%n] strides [] : <f32>
}

// -----

kernel.entry private @g(!kernel.buffer<f32>) attributes {threads = 1}
kernel.program @f(%x: !kernel.buffer<f32>, %n: index)
    attributes {signature = (tensor<?xf32>, index) -> tensor<?xf32>} {
  // expected-error @below {{must name a 'kernel.func', found @g}}
  kernel.call @g(%x) : !kernel.buffer<f32>
}

// -----

kernel.program @f(%x: !kernel.buffer<f32>, %n: index)
    attributes {signature = (tensor<?xf32>, index) -> tensor<?xf32>} {
  // expected-error @below {{must name a 'kernel.entry', found @missing}}
  kernel.launch @missing blocks %n (%x) : !kernel.buffer<f32>
}

// -----

kernel.entry private @g(!kernel.buffer<f32>) attributes {threads = 1}
kernel.program @f(%x: !kernel.buffer<f32>, %n: index)
    attributes {signature = (tensor<?xf32>, index) -> tensor<?xf32>} {
  // expected-error @below {{must pass ('!kernel.buffer<f32>'), found ('index')}}
  kernel.launch @g blocks %n (%n) : index
}

// -----

kernel.program @f(%x: !kernel.buffer<f32>) attributes {signature = (!kernel.buffer<f32>) -> ()} {
  // expected-error @below {{needs a tensor in the program's signature, found '!kernel.buffer<f32>'}}
  %0 = kernel.dim %x, 0 : <f32>
}
