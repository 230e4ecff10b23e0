# Gives the function `script` what the command `decoder` makes of the input.
$decoder | (script)
