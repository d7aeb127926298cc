package catalog

import (
	"database/sql/driver"
	"math/big"
	"strings"

	"github.com/maintd/maintd/simulator/tsql"
)

var errDivideByZero = tsql.Errorf(8134, 16, "Divide by zero error encountered.")

func (p *program) arithmetic(operator string, left, right value) value {
	sides := []value{left, right}
	t, _ := p.unify(sides)
	switch {
	case t.Kind == Bit && !strings.Contains("&|", operator):
		return p.fail(invalidOperand(t, operator))
	case t.isInteger():
		return p.call(operator, t, strict(func(args []driver.Value) (any, error) {
			return calculateWhole(operator, args[0].(int64), args[1].(int64), t)
		}), sides...)
	case !t.isNumber() || t.isWide() || !strings.Contains("+-*/", operator):
		return p.fail(tsql.Unsupported("the operator %s on %s", operator, t.Kind))
	case t.Kind == Numeric:
		t.Size = maxDigits
		if operator == "*" || operator == "/" {
			t.Scale = max(6, left.typ.Scale+right.typ.Scale)
		}
	}
	return p.call(operator, t, strict(func(args []driver.Value) (any, error) {
		return calculate(operator, args[0].(float64), args[1].(float64))
	}), sides...)
}

func invalidOperand(t Type, operator string) error {
	return tsql.Errorf(8117, 16, "Operand data type %s is invalid for %s operator.", t.Kind, strings.ToLower(operator))
}

var wholeOperators = map[string]func(z, x, y *big.Int) *big.Int{
	"+": (*big.Int).Add, "-": (*big.Int).Sub, "*": (*big.Int).Mul, "/": (*big.Int).Quo,
	"%": (*big.Int).Rem, "&": (*big.Int).And, "|": (*big.Int).Or,
}

func calculateWhole(operator string, x, y int64, t Type) (any, error) {
	if y == 0 && (operator == "/" || operator == "%") {
		return nil, errDivideByZero
	}
	result := wholeOperators[operator](new(big.Int), big.NewInt(x), big.NewInt(y))
	if !result.IsInt64() {
		return nil, overflow(t)
	}
	return fitInteger(result.Int64(), t)
}

func calculate(operator string, x, y float64) (any, error) {
	switch {
	case operator == "+":
		return x + y, nil
	case operator == "-":
		return x - y, nil
	case operator == "*":
		return x * y, nil
	case y == 0:
		return nil, errDivideByZero
	}
	return x / y, nil
}
