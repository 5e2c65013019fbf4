# The C API, from a program in C.

add_executable(CApiExample Example.c)
target_link_libraries(CApiExample PRIVATE frit)
set_target_properties(CApiExample PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
add_dependencies(FritUnitTests CApiExample)
add_test(NAME CApiExample COMMAND CApiExample)
set_tests_properties(CApiExample PROPERTIES
  PASS_REGULAR_EXPRESSION "^sums: 6 15\n$")

add_executable(EmbeddingTests EmbeddingTest.cpp)
target_link_libraries(EmbeddingTests PRIVATE frit GTest::gmock)
frit_unit_test(EmbeddingTests)
