until
advance 3
tbreak 56
run branches
until
until
# From the end of a loop, until leaves it.
until
print total
advance 60
print n
advance
advance 200
# advance goes into calls; until doesn't, and both end when the frame returns.
tbreak calls
run calls
advance factorial
until 19
print n
advance 41
until 25
tbreak widen
run calls
info registers pc
stepi
nexti 2
disassemble /s
info registers r2 %r1
info registers nonsense
disassemble nonsense
disassemble /r
kill
disassemble spin
disassemble
info registers
# What Tab offers.
complete dis
complete break fa
complete list con
complete set print 
complete info cuda l
help info
