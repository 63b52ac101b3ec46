break loaded if i == 99
break clang.cu:24 if i == 2
info breakpoints
delete 1
run
info args
print tile
print tables::primes
step
next
finish
break triple if threadIdx.x == 2
continue
next
backtrace full
delete
continue
