"""Operations that need a loop, written in IR. Findings in them cite their caller's line."""

from pytest_kernels.emulator.llvm.ir.module import Module

MOVE_BYTES, SET_BYTES, GRID_BARRIER = "pk.move_bytes", "pk.set_bytes", "pk.grid_barrier"
DIVIDE_128 = "pk.divide_128"

MODULE = Module(f"""
define void @{MOVE_BYTES}(ptr %to, ptr %from, i64 %count) {{
entry:
  %backwards = icmp ugt ptr %to, %from
  br label %test
test:
  %done = phi i64 [ 0, %entry ], [ %next, %body ]
  %more = icmp ult i64 %done, %count
  br i1 %more, label %body, label %end
body:
  %next = add i64 %done, 1
  %left = sub i64 %count, %next
  %at = select i1 %backwards, i64 %left, i64 %done
  %source = getelementptr i8, ptr %from, i64 %at
  %target = getelementptr i8, ptr %to, i64 %at
  %byte = load i8, ptr %source, align 1
  store i8 %byte, ptr %target, align 1
  br label %test
end:
  ret void
}}

define void @{SET_BYTES}(ptr %to, i8 %byte, i64 %count) {{
entry:
  br label %test
test:
  %at = phi i64 [ 0, %entry ], [ %next, %body ]
  %more = icmp ult i64 %at, %count
  br i1 %more, label %body, label %end
body:
  %next = add i64 %at, 1
  %target = getelementptr i8, ptr %to, i64 %at
  store i8 %byte, ptr %target, align 1
  br label %test
end:
  ret void
}}

define i128 @{DIVIDE_128}(i128 %a, i128 %b, i1 %wants_rest) {{
entry:
  br label %step
step:
  %done = phi i32 [ 0, %entry ], [ %next, %step ]
  %rest = phi i128 [ 0, %entry ], [ %new_rest, %step ]
  %bits = phi i128 [ %a, %entry ], [ %new_bits, %step ]
  %trial = call i128 @llvm.fshl.i128(i128 %rest, i128 %bits, i128 1)
  %fits = icmp uge i128 %trial, %b
  %less = sub i128 %trial, %b
  %new_rest = select i1 %fits, i128 %less, i128 %trial
  %digit = zext i1 %fits to i128
  %moved = shl i128 %bits, 1
  %new_bits = or i128 %moved, %digit
  %next = add i32 %done, 1
  %more = icmp ult i32 %next, 128
  br i1 %more, label %step, label %end
end:
  %result = select i1 %wants_rest, i128 %new_rest, i128 %new_bits
  ret i128 %result
}}

define void @{GRID_BARRIER}(ptr %arrivals, i32 %others) {{
entry:
  fence syncscope("agent") seq_cst
  %count = add i32 %others, 1
  %ticket = atomicrmw add ptr %arrivals, i32 1 syncscope("agent") monotonic, align 4
  %round = udiv i32 %ticket, %count
  br label %wait
wait:
  %arrived = load atomic i32, ptr %arrivals syncscope("agent") monotonic, align 4
  %now = udiv i32 %arrived, %count
  %same = icmp eq i32 %now, %round
  br i1 %same, label %wait, label %end
end:
  fence syncscope("agent") seq_cst
  ret void
}}
""")
