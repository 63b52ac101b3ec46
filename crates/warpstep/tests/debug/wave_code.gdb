# Instructions and registers of optimised code, in a wave of 32 lanes.
break branches
run branches
disassemble
info locals
print $v0
stepi 3
x/2i $pc
info registers v0 exec pc
reverse-stepi
break *$pc + 8
info breakpoints
continue
delete
set variable $v0[3] = 5
print $v0[3]
thread 3
print i
next
next
continue
