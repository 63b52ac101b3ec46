who-wrote total
break 38 if i == 70
run mix
# This launch, an earlier one, a copy, a fill, and nobody.
who-wrote data[i]
who-wrote data[0]
who-wrote total
who-wrote data[139]
who-wrote data[155]
who-wrote data[191]
who-wrote step
who-wrote pairs[0]
who-wrote pairs[0].first
# Shared memory, registers, local memory and arguments.
who-wrote ring[50]
who-wrote opposite
who-wrote n
set variable opposite = 1
set variable ring[50] = 2
set variable total = 3
who-wrote opposite
who-wrote ring[50]
who-wrote total
who-wrote sum
tbreak 23
reverse-continue
who-wrote terms[1]
who-wrote terms[3]
who-wrote sum
who-wrote n
# The answer is as of the moment that is shown.
up
who-wrote data[i]
who-wrote
who-wrote i + 1
