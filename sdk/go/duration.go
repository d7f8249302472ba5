package reeve

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"
)

// Duration is a setting such as "90s", "1h30m" or "7d", read by the grammar that the host and every SDK share.
type Duration struct{ time.Duration }

// Day is 24 hours.
const Day = 24 * time.Hour

const (
	longest = 100 * 365 * Day
	// Months and years have no fixed length, so only zero of them is accepted.
	variable = 0
	number   = `(?:[0-9]+(?:,[0-9]+|\.[0-9]*)?|\.[0-9]+)`
)

var unitNames = map[time.Duration]string{
	time.Nanosecond:  "ns nsec nsecs nano nanos nanosecond nanoseconds",
	time.Microsecond: "us usec usecs µs µsec µsecs micro micros microsecond microseconds",
	time.Millisecond: "ms msec msecs milli millis millisecond milliseconds",
	time.Second:      "s sec secs second seconds",
	time.Minute:      "m min mins minute minutes",
	time.Hour:        "h hr hrs hour hours",
	Day:              "d day days",
	7 * Day:          "w wk wks week weeks",
	variable:         "mo mos month months y yr yrs year years",
}

// Every call starts the program anew, so a pattern is compiled only if it is used.
func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

var (
	bareNumber = pattern(`^` + number + `$`)
	part       = pattern(`^(` + number + `) *([a-zµ]+)(,? *)`)
	clock      = pattern(`^([0-9]+):([0-9]+):(` + number + `)$`)
	iso        = pattern(`^[Pp]((?:` + number + `[YMWDymwd])*)(?:[Tt]((?:` + number + `[HMShms])+))?$`)
	isoPart    = pattern(`(` + number + `)([a-z])`)
	// A comma is a decimal mark, unless it could group thousands.
	thousands = pattern(`^[1-9][0-9]{0,2},[0-9]{3}$`)
)

type term struct{ digits, unit string }

// UnmarshalJSON reads the text of a duration.
func (d *Duration) UnmarshalJSON(value []byte) (err error) {
	text := string(value)
	// A number stays as it is, so that the error can ask for its unit.
	_ = json.Unmarshal(value, &text)
	d.Duration, err = ParseDuration(text)
	return err
}

// ParseDuration reads a duration, and rounds it down to a millisecond.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(strings.Map(plainSpace, text))
	unsigned := strings.TrimPrefix(text, "+")
	if bareNumber().MatchString(unsigned) && !thousands().MatchString(unsigned) {
		if strings.Trim(unsigned, "0.,") != "" {
			return 0, fmt.Errorf(`the duration %s has no unit: write "%[1]ss" or "%[1]sm"`, text)
		}
		return 0, nil
	}
	malformed := fmt.Errorf(`"%s" is not a duration such as "500ms", "90s", "1h30m" or "7d"`, text)
	terms, sum := termsOf(unsigned), new(big.Int)
	for _, term := range terms {
		size, isUnit := sizeOf(term.unit)
		count, _ := new(big.Rat).SetString(strings.Replace(term.digits, ",", ".", 1))
		if !isUnit || thousands().MatchString(term.digits) || (size == variable && count.Sign() != 0) {
			return 0, malformed
		}
		count.Mul(count, new(big.Rat).SetInt64(int64(size)))
		sum.Add(sum, new(big.Int).Quo(count.Num(), count.Denom()))
	}
	span := time.Duration(sum.Int64()).Truncate(time.Millisecond)
	if len(terms) == 0 || !sum.IsInt64() || span > longest {
		return 0, malformed
	}
	return span, nil
}

func plainSpace(character rune) rune {
	if unicode.IsSpace(character) {
		return ' '
	}
	return character
}

func sizeOf(unit string) (time.Duration, bool) {
	for size, names := range unitNames {
		if strings.Contains(" "+names+" ", " "+unit+" ") {
			return size, true
		}
	}
	return 0, false
}

// termsOf gives each number with its unit, or nothing if the text is malformed.
func termsOf(text string) (terms []term) {
	if strings.HasPrefix(strings.ToLower(text), "p") {
		return isoTerms(text)
	}
	for found := part().FindStringSubmatch(text); found != nil; found = part().FindStringSubmatch(text) {
		terms, text = append(terms, term{found[1], found[2]}), text[len(found[0]):]
		if text == "" && found[3] == "" {
			return terms
		}
	}
	if found := clock().FindStringSubmatch(text); found != nil {
		return append(terms, term{found[1], "h"}, term{found[2], "m"}, term{found[3], "s"})
	}
	return nil
}

func isoTerms(text string) (terms []term) {
	for half, given := range iso().FindStringSubmatch(text) {
		for _, found := range isoPart().FindAllStringSubmatch(strings.ToLower(given), -1) {
			if half == 1 && found[2] == "m" {
				terms = append(terms, term{found[1], "month"})
			} else if half > 0 {
				terms = append(terms, term{found[1], found[2]})
			}
		}
	}
	return terms
}
