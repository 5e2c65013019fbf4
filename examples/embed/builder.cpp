// Builds a function with operators, compiles it, and runs it: builder [TARGET]

#include <frit.hpp>
#include <iostream>

using namespace frit::builder;

int main(int argc, char **argv) try {
  Graph graph;
  Node a = graph.input("a", "f32", {FRIT_DYNAMIC, 3});
  Node w = graph.input("w", "f32", {3});
  Node b = graph.scalar("b", "f32");
  Node y = (a * w + b).silu();
  Function function = graph.compile({y}, argc > 1 ? argv[1] : "cpu");

  Array rows({2, 3}, std::vector<float>{-3, -2, -1, 0, 1, 2});
  Array weights({3}, std::vector<float>{0.5, 1, 2});
  for (Array &result : function({rows, weights, 0.25}))
    for (float element : result.as<float>())
      std::cout << element << " ";
  std::cout << "\n";

  // An op that is wrong is refused at once, with its place in this file.
  try {
    a + w.narrow(0, 0, 2);
  } catch (const Error &error) {
    std::cout << error.what();
  }
} catch (const Error &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
