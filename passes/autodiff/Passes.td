// The passes that differentiate functions.

include "mlir/Pass/PassBase.td"

defvar Choices = [
  ListOption<"functions", "functions", "std::string",
             "The functions to replace; by default all public ones">,
  ListOption<"wrt", "wrt", "std::string",
             "The arguments to differentiate with respect to, by name or "
             "position; by default all float ones">,
];

def VjpPass : Pass<"vjp", "::mlir::ModuleOp"> {
  let summary = "Replaces functions with their reverse-mode derivatives";
  let description = [{
    The new function takes the arguments, and then a cotangent for each float
    result. It returns the results, and then a gradient for each argument in
    `wrt`. That of a scalar is a tensor of rank 0.

    With `split`, `@f` becomes two functions. `@f_forward` returns the results,
    and then the tensors that it saves. `@f_backward` takes the arguments, all
    that `@f_forward` returned, and the cotangents, and returns the gradients.

    Fused ops are expanded first. An op that has no derivative, and lies on a
    path from `wrt` to a result, is an error.
  }];
  let options = Choices # [
    Option<"split", "split", "bool", "false",
           "Give a forward and a backward function">,
    Option<"gradientsOnly", "gradients-only", "bool", "false",
           "Do not return the results; not with `split`">,
    Option<"checkpointSteps", "checkpoint-steps", "int64_t", "0",
           "The steps between two saved states of each scan; by default chosen "
           "from its length and the size of its state">,
    Option<"boundHeads", "bound-heads", "bool", "true",
           "Run `--bound-heads` before fused ops are expanded">,
  ];
}

def JvpPass : Pass<"jvp", "::mlir::ModuleOp"> {
  let summary = "Replaces functions with their forward-mode derivatives";
  let description = [{
    The new function takes the arguments, and then a tangent for each argument
    in `wrt`. It returns the results, and then a tangent for each float result.

    Fused ops are expanded first. An op that has no derivative, and lies on a
    path from `wrt` to a result, is an error.
  }];
  let options = Choices;
}
