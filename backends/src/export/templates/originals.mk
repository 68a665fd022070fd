
# The original, which the library falls back on and the self-test compares with.
ORIGINALS = @ORIGINALS@
REFERENCES = @REFERENCES@

$(ORIGINALS) $(REFERENCES): %.o: %.c $(wildcard *.h)
	@COMPILER@ -c -o $@ $<
