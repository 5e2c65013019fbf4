// The ops and attributes that this release adds, with each of their keywords.

!v = tensor<4xf32>
!ids = tensor<4xi32>

func.func @check(%x: !v, %ids: !ids {seed.range = [1, 3]}) -> (!v, !v) {
  %rows = view.gather %x[%ids] axes [0] {view.strict} : (!v, !ids) -> !v
  %y = pw.map (%a = %x, %i = %ids) : (!v, !ids) -> !v {
    %zero = arith.constant 0 : i32
    %ok = arith.cmpi sgt, %i, %zero : i32
    %b = pw.check %a if %ok else "an id is not positive" : f32
    %c = pw.check %b if %ok else out_of_range "an id is out of range" : f32
    pw.yield %c : f32
  }
  return %rows, %y : !v, !v
}
