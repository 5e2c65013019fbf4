frit_tool(frit-unfuse-test
  SOURCES UnfuseTest.cpp
  LINK FritUnfuse MLIRFuncDialect MLIRParser)
frit_unit_test(frit-unfuse-test)
