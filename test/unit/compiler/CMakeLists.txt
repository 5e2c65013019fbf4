frit_tool(frit-compiler-test
  SOURCES IndexRandomTest.cpp IndexRulesTest.cpp TargetTest.cpp
  LINK FritCommon FritKernel)
frit_unit_test(frit-compiler-test)
