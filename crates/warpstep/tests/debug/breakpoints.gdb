break nowhere
break main
break control.cu:37
tbreak maths::twice
break twice<float> if x > 100
break scaled if v == 130
break 33
break 110
break other.cu:5
break calls if missing > 1
break widen if
info breakpoints
delete 1-2 8 9
disable 3
run twice
continue
continue
print threadIdx.x + 64 * blockIdx.x
disable 7
continue
continue
continue
info breakpoints
delete 5 6
delete 5
# The condition is tested in every lane, of every launch.
enable 3
condition 3 n == 4 && i == 1
continue
print a
condition 3 out[1000000] == 0
run
condition 3
kill
info breakpoints 3
set breakpoint pending off
break nowhere
