# Rules on a field that is "abc": true, false or in error, and refused with their definition.
holds:
  - "self.find('b+') == 'b' && self.find('x') == ''"
  - "self.findAll('[ab]') == ['a', 'b'] && self.findAll('.', 2) == ['a', 'b'] && self.findAll('.', -1).size() == 3"
  - "self.matches('^[^][ ]+$') && matches(self, 'b') && !'٣'.matches('\\\\d')"
  - "[1, 2, 2].isSorted() && ![2.0, 1.0].isSorted()"
  - >-
    [3, 1].min() == 1 && [1, 3].max() == 3 && [1.5, 1.0].sum() == 2.5
    && [duration('1s'), duration('1m')].sum() == duration('61s')
  - "[1, 2, 2].indexOf(2) == 1 && [1, 2, 2].lastIndexOf(2) == 2 && [1].indexOf(2) == -1 && self.indexOf('c') == 2"
  - "sets.contains([1, 2], [1]) && sets.equivalent([1, 1], [1]) && !sets.intersects([1], [2])"
  - "[1, 2].first().value() == 1 && [1, 2].last().value() == 2 && ![1].filter(n, n > 1).first().hasValue()"
  - "optional.unwrap([optional.of(1), optional.none()]) == [1] && [optional.of(1)].unwrapOpt() == [1]"
  - "optional.of(1).optMap(n, n + 1).orValue(0) == 2 && {'a': 1}[?'b'].or(optional.of(3)).value() == 3"
  - "!optional.ofNonZeroValue('').hasValue() && {'a': 1}.?a.optFlatMap(n, optional.of(n)).hasValue()"
  - "'%s-%d'.format([self, 1]) == 'abc-1' && strings.quote('a') == '\"a\"' && self.split('b').size() == 2"
  - "self.charAt(1) == 'b' && self.upperAscii().lowerAscii() == self && ' a '.trim() == 'a' && self.substring(1) == 'bc'"
  - "self.replace('a', 'x').split('b') == ['x', 'c'] && self.lastIndexOf('a') == 0"
  - >-
    type(self) == string && dyn(1) == 1 && int('1') == 1 && double(1) < 2 && uint(1) == 1u && bool('true')
    && bytes(self).size() == 3
  - "timestamp('2030-01-02T03:04:05Z').getHours() == 3 && duration('90m').getMinutes() == 90"
  - "timestamp('2030-01-02T03:04:05Z').getHours('+01:00') == 4 && timestamp('2030-01-02T03:04:05Z').getDayOfWeek() == 3"
  - "{'a': 1}.all(k, v, k == 'a' && v == 1) && ![5, 6].all(i, v, i == 0)"
  - "[5, 6].exists(i, v, i == 1 && v == 6) && !{'a': 1}.exists(k, v, v == 2)"
  - "[5, 5].existsOne(i, v, i == 1) && ![5, 5].exists_one(i, v, v == 5)"
  - "[0, 1].exists(i, v, 1 / v == 1) && ![0, 1].all(i, v, 1 / v == 0)"
  - "[[1], [2]].all(i, row, row.all(j, v, v == i + j + 1))"
  - "[5, 6].transformList(i, v, v + i) == [5, 7] && [5, 6].transformList(i, v, i > 0, v) == [6]"
  - "{'a': 1, 'b': 2}.transformMap(k, v, v * 2) == {'a': 2, 'b': 4} && [5, 6].transformMap(i, v, v > 5, v) == {1: 6}"
  - "{'a': 1}.transformMapEntry(k, v, {v: k}) == {1: 'a'} && {'a': 1}.transformMapEntry(k, v, v > 1, {v: k}).size() == 0"
  - "url('HTTPS://u:p@h:1/p').getScheme() == 'https' && url('/p').getScheme() == '' && url('mailto:a@b').getHost() == ''"
  - >-
    url('https://u@h:1/p').getHost() == 'h:1' && url('https://h:1').getHostname() == 'h'
    && url('https://h').getPort() == ''
  - >-
    url('https://[::1]:80/').getHost() == '[::1]:80' && url('https://[::1]:80').getHostname() == '::1'
    && url('https://[::1]').getPort() == ''
  - >-
    url('https://h/a b/é').getEscapedPath() == '/a%20b/%C3%A9'
    && url('https://h/a%2Fb#c').getEscapedPath() == '/a%2Fb' && url('https://h').getEscapedPath() == ''
  - >-
    url('/?a=1&a=2&b=x+y&c#d').getQuery() == {'a': ['1', '2'], 'b': ['x y'], 'c': ['']}
    && url('/').getQuery().size() == 0
  - >-
    url('https://h/p') == url('https://h/p') && url('https://h/p') != url('https://h/q')
    && url('//h/p').getHost() == 'h'
  - >-
    isURL('oci://r/i:1') && isURL('file:///a') && isURL('https://') && !isURL('../a') && !isURL('')
    && !isURL('https://a:b:c') && !isURL('http://a b')
  - >-
    ip('10.0.0.1').family() == 4 && ip('::1').family() == 6 && string(ip('2001:DB8::0:1')) == '2001:db8::1'
    && ip('::1') == ip('0::1')
  - "isIP('1.2.3.4') && !isIP('01.2.3.4') && !isIP('::ffff:1.2.3.4') && !isIP('fe80::1%eth0') && !isIP('1.2.3')"
  - "ip.isCanonical('10.0.0.1') && ip.isCanonical('2001:db8::1') && !ip.isCanonical('2001:DB8::1')"
  - >-
    ip('::').isUnspecified() && ip('127.1.2.3').isLoopback() && ip('169.254.1.1').isLinkLocalUnicast()
    && ip('fe80::1').isLinkLocalUnicast()
  - >-
    ip('224.0.0.9').isLinkLocalMulticast() && !ip('224.0.1.1').isLinkLocalMulticast()
    && ip('ff02::1').isLinkLocalMulticast()
  - >-
    ip('10.0.0.1').isGlobalUnicast() && ip('fd00::1').isGlobalUnicast() && !ip('255.255.255.255').isGlobalUnicast()
    && !ip('ff00::1').isGlobalUnicast()
  - >-
    isCIDR('10.0.0.1/8') && !isCIDR('10.0.0.0') && !isCIDR('10.0.0.0/33') && !isCIDR('10.0.0.0/08')
    && !isCIDR('::ffff:1.2.3.4/120')
  - "cidr('10.0.0.0/8').containsIP('10.0.0.1') && !cidr('10.0.0.0/8').containsIP(ip('::1'))"
  - "cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && !cidr('10.0.0.0/8').containsCIDR(cidr('10.0.0.0/7'))"
  - >-
    cidr('10.1.2.3/8').ip() == ip('10.1.2.3') && cidr('10.1.2.3/8').masked() == cidr('10.0.0.0/8')
    && !(cidr('10.1.2.3/8') == cidr('10.0.0.0/8'))
  - "cidr('::1/64').prefixLength() == 64 && string(cidr('10.1.2.3/8')) == '10.1.2.3/8'"
  - >-
    isQuantity('1.5Gi') && !isQuantity('1 G') && quantity('1k') == quantity('1000')
    && quantity('1Ki').asInteger() == 1024
  - "quantity('100m').add(quantity('200m')) == quantity('300m') && quantity('1k').sub(1).add(2).asInteger() == 1001"
  - >-
    sign(quantity('-1m')) == -1 && sign(quantity('0')) == 0 && !quantity('1m').isInteger()
    && quantity('500m').asApproximateFloat() == 0.5
  - >-
    quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('1m').isLessThan(quantity('1'))
    && quantity('1').compareTo(quantity('1000m')) == 0
  - >-
    isSemver('1.2.3-rc.1+b') && !isSemver('v1.2.3') && !isSemver('1.2') && isSemver('v1.02', true)
    && !isSemver('1.2-rc', true)
  - >-
    semver('1.2.3').major() == 1 && semver('1.2.3').minor() == 2 && semver('1.2.3').patch() == 3
    && semver('v01', true) == semver('1.0.0')
  - >-
    semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10')) && semver('1.0.0').isGreaterThan(semver('1.0.0-a'))
    && semver('1.0.0+a').compareTo(semver('1.0.0+b')) == 0
  - "!format.dns1123Label().validate(self).hasValue() && format.dns1123Label().validate('a.b').value().size() > 0"
  - "!format.dns1123Subdomain().validate('a.b').hasValue() && format.dns1035Label().validate('1a').hasValue()"
  - >-
    !format.dns1123LabelPrefix().validate('a-').hasValue()
    && !format.dns1123SubdomainPrefix().validate('a.b-').hasValue()
    && format.dns1035LabelPrefix().validate('-').hasValue()
  - >-
    !format.qualifiedName().validate('a.b/C').hasValue() && format.labelValue().validate('a/b').hasValue()
    && !format.labelValue().validate('').hasValue()
  - >-
    format.uri().validate('a').hasValue() && format.uuid().validate('a').hasValue()
    && !format.byte().validate('YQ==').hasValue()
  - "!format.date().validate('2030-01-02').hasValue() && format.datetime().validate('2030-01-02').hasValue()"
  - "format.named('uuid').value().validate('a').hasValue() && !format.named('other').hasValue()"
fails:
  - "url(self).getHost() == ''"
  - "ip(self).family() == 4"
  - "!ip.isCanonical(self)"
  - "cidr(self).prefixLength() >= 0"
  - "!cidr('10.0.0.0/8').containsIP(self)"
  - "sign(quantity(self)) >= 0"
  - "quantity('1m').asInteger() >= 0"
  - "semver(self).major() >= 0"
  - "[1].filter(n, n > 1).min() == 0"
  - "[1, 2].transformMapEntry(i, v, {'same': v}).size() > 0"
  - "[0].all(i, v, 1 / v == 0)"
  - "self.matches(self + '(')"
unrunnable:
  - "self.lenght() > 0"
  - "isUrl(self)"
  - "format.other().validate(self).hasValue()"
  - "sets.union([1], [2]).size() > 0"
  - "[1].all(v, v, true)"
  - "[1].all(i, v, w > 0)"
  - "[1].transformList(v, v).size() > 0"
  - "{'a': nothing(1)}.size() > 0"
  - "self.matches('(')"
  - "self.find('[') == ''"

# A format, a value, and a rule that holds of it.
typed:
  - [byte, aGVsbG8=, "string(self) == 'hello' && self.size() == 5"]
  - [duration, 1.5h, "self == duration('90m')"]
  - [duration, 2d 1 hour, "self == duration('49h')"]
  - [date, "2030-01-02", "self.getDayOfMonth() == 1"]
  - [date-time, "2030-01-02T03:04:05+01:00", "self == timestamp('2030-01-02T02:04:05Z')"]

# Texts to try, some of which fit.
format:
  byte: ["aGVsbG8=", "aGVsbG8", "", "a+/b", "a-_b", "YR==", "YQ==\n"]
  date: ["2030-01-02", "2030-02-30", "2030-1-2", "20300102"]
  date-time:
    ["2030-01-02T03:04:05Z", "2030-01-02t03:04:05.5z", "2030-01-02T03:04:05+01:00",
     "2030-01-02 03:04:05Z", "2030-01-02T03:04Z", "2030-01-02T23:59:60Z", "2030-01-02T03:04:05"]
  duration: ["1h30m", "0", "1.5s", "-2m", "3d", "2 weeks", "1y", "P1D", "5", "soon", "1H", ""]
  ipv4: ["1.2.3.4", "01.2.3.4", "1.2.3", "256.1.1.1", "::1", "::ffff:1.2.3.4"]
  ipv6: ["::1", "1.2.3.4", "::ffff:1.2.3.4", "fe80::1%eth0", ":::"]
  cidr: ["10.0.0.1/8", "010.0.0.0/8", "10.0.0.0/08", "10.0.0.0/33", "::/0", "10.0.0.0"]
  mac:
    ["01:23:45:67:89:ab", "01-23-45-67-89-AB", "0123.4567.89ab",
     "01:23:45:67:89:ab:cd:ef", "01:23:45:67:89", "01:23-45:67:89:ab", "0123456789ab"]
  hostname:
    ["a", "web", "a-b", "my-host", "my-host.example.com", "Example.COM", "a.b",
     "a.b1", "1.2.3.4", "bücher.example", "a..com", "-a.com", "a.com.", "a_b.com", ""]
  email: ["a@b", "a.b+c@example.com", "A B <a@b.c>", "\"a b\"@c", "a b@c", "a..b@c", "@b", "a@", "a@b@c", "a"]
  uri:
    ["https://h/p?q#f", "/p", "p", "a:b", "1a:b", "http://h:x",
     "http://h/%zz", "http://h/a b", "http://h#f", "", "*", "http://[::1"]
  uuid:
    ["123e4567-e89b-12d3-a456-426614174000", "123E4567E89B12D3A456426614174000",
     "1-23e4567e89b12d3a456426614174000", "123e4567"]
  uuid3: ["123e4567-e89b-32d3-0456-426614174000", "123e4567-e89b-42d3-a456-426614174000"]
  uuid4: ["123e4567-e89b-42d3-a456-426614174000", "123e4567-e89b-42d3-0456-426614174000"]
  uuid5: ["123e4567-e89b-52d3-B456-426614174000", "123e4567-e89b-42d3-a456-426614174000"]
  bsonobjectid: ["0123456789abcdefABCDEF01", "0123"]
  isbn: ["0-306-40615-2", "978-0-306-40615-7", "0-306-40615-3"]
  isbn10: ["080442957X", "9780306406157"]
  isbn13: ["978 0306406157", "9780306406158"]
  creditcard: ["4111 1111 1111 1111", "4111111111111112", "378282246310005", "0000000000000000"]
  ssn: ["123-45-6789", "123 45 6789", "123456789"]
  hexcolor: ["#fff", "A0B1C2", "#ffff"]
  rgbcolor: ["rgb(0, 10,255)", "rgb(0,0,256)", "rgb(01,0,0)", "rgb(0,0)"]
  k8s-short-name: ["a-1", "a.b", "A"]
  k8s-long-name: ["a.b", "a_b"]
  password: ["anything"]
  unheard-of: ["anything"]
pattern:
  '^[^][ ]+$': ["abc", "a[", "a]", "a b"]
  '^[[a]$': ["[", "a", "b"]
  '^[a&&b]$': ["&", "a", "c"]
  '^[+--]$': [",", "a"]
  '^[~~]$': ["~"]
  '^[\w-.]+$': ["a-.", "é", ","]
  '^[a-c-e]$': ["-", "d", "e"]
  '^[[:alpha:]-]+$': ["a-", "1"]
  '^[^\d\s]$': ["a", "1", " ", "٣"]
  '^[\x41-\x{43}\pN]$': ["B", "٣", "D"]
  '^\d\w\s$': ["1a ", "٣a ", "1é ", "1a\u00a0"]
  '^\D\W\S$': ["٣é\u00a0"]
  '\bé': ["é", "aé"]
  '^a{,2}$': ["a", "a{,2}"]
  '^{a}$': ["{a}"]
  '^a{1,2}}$': ["aa}"]
  '^\$\{x\}$': ["${x}"]
  '^\Qa.[\E+$': ["a.[[", "ab["]
  '^\<a\>\/\_\ $': ["<a>/_ "]
  '^\101\0$': ["A\u0000", "A"]
  '^\p{^Greek}\PL$': ["a1", "α1"]
  '(?i)^A(?P<n>b)(?s:.)\z': ["aB\n"]
  '^a$': ["a\n"]
  '(a)\1': ["aa"]
  '(?=a)': ["a"]
  '[a': ["a"]
  '[z-a]': ["a"]
  'a\Z': ["a"]
