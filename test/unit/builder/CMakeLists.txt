frit_tool(frit-builder-test
  SOURCES BuilderTest.cpp
  LINK FritBuilder MLIRFuncDialect)
frit_unit_test(frit-builder-test)
