// The kernel that turns a fault into a failed assertion.
//
// Device memory cannot be read once an assertion has failed, so the guard first
// copies the fault's code to the host.

#include "runtime/cuda/Guard.h"

#include "runtime/Status.h"

constexpr const char *kDeclarations = R"(
.address_size 64

.extern .func __assertfail(.param .b64 message, .param .b64 file,
                           .param .b32 line, .param .b64 function,
                           .param .b64 charBytes);
.global .align 1 .b8 frit_file[5] = {70, 114, 105, 116, 0}; // "Frit"

.visible .entry frit_guard(.param .u64 table, .param .u64 rowBytes,
                           .param .u64 numFaults, .param .u64 copy) {
  .reg .pred %fine;
  .reg .b32 %code;
  .reg .b64 %table, %rowBytes, %numFaults, %copy, %row, %name, %text, %file;
  ld.param.u64 %table, [table];
)";

constexpr const char *kWait = R"(
  griddepcontrol.wait;
  griddepcontrol.launch_dependents;
)";

constexpr const char *kBody = R"(
  ld.volatile.global.u32 %code, [%table];
  setp.eq.u32 %fine, %code, 0;
  @%fine ret;

  ld.param.u64 %copy, [copy];
  st.volatile.u32 [%copy], %code;
  membar.sys;

  ld.param.u64 %rowBytes, [rowBytes];
  ld.param.u64 %numFaults, [numFaults];
  cvta.global.u64 %table, %table;
  add.u64 %name, %table, %rowBytes;
  cvt.u64.u32 %row, %code;
  min.u64 %row, %row, %numFaults;
  mad.lo.u64 %text, %row, %rowBytes, %name;
  cvta.global.u64 %file, frit_file;
  {
    .param .b64 message;
    .param .b64 file;
    .param .b32 line;
    .param .b64 function;
    .param .b64 charBytes;
    st.param.b64 [message], %text;
    st.param.b64 [file], %file;
    st.param.b32 [line], 0;
    st.param.b64 [function], %name;
    st.param.b64 [charBytes], 1;
    call.uni __assertfail, (message, file, line, function, charBytes);
  }
  ret;
}
)";

std::string frit::runtime::cuda::writeGuard(bool early) {
  return concat(".version 7.8\n.target ", early ? "sm_90" : "sm_80",
                kDeclarations, early ? kWait : "", kBody);
}
