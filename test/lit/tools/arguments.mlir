// How the command line and `seed.*` attributes give arguments their values.

// DEFINE: %{run} = frit-run %s --target=interpreter
// DEFINE: %{fail} = not %{run} --function=scale

// RUN: %{run} --function=scale --size=2 --range=x=3:3 --input=s=-0.5 | FileCheck %s --check-prefix=NAMED
// RUN: %{run} --function=@scale --shape=x=1x2 --range=x=3:3 --input=s=inf | FileCheck %s --check-prefix=SHAPE
// NAMED: @scale: y: tensor<2x2xf32> = [-1.5, -1.5, -1.5, -1.5]{{$}}
// SHAPE: @scale: y: tensor<1x2xf32> = [inf, inf]{{$}}

// RUN: %{fail} --input=t=1 2>&1 | FileCheck %s --check-prefix=NAME
// RUN: %{fail} --input=x=1 2>&1 | FileCheck %s --check-prefix=NUMBER
// RUN: %{fail} --input=s=1 --input=s=2 2>&1 | FileCheck %s --check-prefix=TWICE
// RUN: %{fail} --shape=x=3x5 2>&1 | FileCheck %s --check-prefix=EXTENT
// RUN: %{fail} --shape=x=3,2 2>&1 | FileCheck %s --check-prefix=SPELLING
// RUN: %{fail} --shape=x=9223372036854775807x2 2>&1 | FileCheck %s --check-prefix=HUGE
// RUN: %{fail} --range=x=2:1 2>&1 | FileCheck %s --check-prefix=ORDER
// RUN: %{fail} --output=%t.txt 2>&1 | FileCheck %s --check-prefix=FORMAT
// NAME: error: --input=t=1: expected an argument's name before '='; @scale has x, s
// NUMBER: error: @scale: argument 'x': expected tensor<?x2xf32>, found the number 1
// TWICE: error: @scale: argument 's' is given twice: by 1 and by 2
// EXTENT: error: @scale: argument 'x': expected tensor<?x2xf32>, found the shape [3, 5]
// SPELLING: error: @scale: argument 'x': expected a --shape such as 3x5, found '3,2'
// HUGE: error: @scale: argument 'x': no tensor can have the shape [9223372036854775807, 2]
// ORDER: error: @scale: argument 'x': expected a finite range with its low end first, found 2 and 1
// FORMAT: error: expected a file whose name ends in .npy or .safetensors
func.func @scale(%x: tensor<?x2xf32> {frit.name = "x"}, %s: f32 {frit.name = "s"})
    -> (tensor<?x2xf32> {frit.name = "y"}) {
  %y = pw.map (%a = %x) : (tensor<?x2xf32>) -> tensor<?x2xf32> {
    %b = arith.mulf %a, %s : f32
    pw.yield %b : f32
  }
  return %y : tensor<?x2xf32>
}

// RUN: %{run} --function=fill | FileCheck %s --check-prefix=ATTRIBUTES
// RUN: %{run} --function=fill --input=arg0=-128 --input=1 | FileCheck %s --check-prefix=FLAGS
// RUN: not %{run} --function=fill --input=128 2>&1 | FileCheck %s --check-prefix=WIDE
// ATTRIBUTES: tensor<5xi8> = [9, 9, 9, -4, -4]
// FLAGS: tensor<3xi8> = [-128, -4, -4]
// WIDE: error: @fill: argument 'arg0': expected a value of type i8, found '128'
func.func @fill(%c: i8 {seed.value = 9}, %n: index {seed.value = 3},
                %x: tensor<?xi8> {seed.shape = [2], seed.range = [-4, -4]}) -> tensor<?xi8> {
  %y = view.pad %x low [%n] high [0] fill %c : tensor<?xi8> -> tensor<?xi8>
  return %y : tensor<?xi8>
}

// Seeded indices stay in range, also when they come through views.
// RUN: %{run} --function=embed --size=3 | FileCheck %s --check-prefix=INDICES
// INDICES: @embed: result0: tensor<500x2xf32>
func.func @embed(%table: tensor<?x2xf32>, %ids: tensor<500x1xi32>) -> tensor<500x2xf32> {
  %i = view.expand %ids to [500, 2] : tensor<500x1xi32> -> tensor<500x2xi32>
  %y = view.gather %table[%i] axes [0] : (tensor<?x2xf32>, tensor<500x2xi32>) -> tensor<500x2xf32>
  return %y : tensor<500x2xf32>
}

// RUN: not %{run} --function=typo 2>&1 | FileCheck %s --check-prefix=TYPO
// TYPO: error: @typo: argument 'arg0': expected seed.shape = {{.*}}; found seed.rnage = [0, 1]
func.func @typo(%x: tensor<2xf32> {seed.rnage = [0, 1]}) -> tensor<2xf32> {
  return %x : tensor<2xf32>
}

// RUN: not %{run} --function=other 2>&1 | FileCheck %s --check-prefix=FUNCTION
// FUNCTION: error: expected one of the functions scale, fill, embed, typo, found --function=other
